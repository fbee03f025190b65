"""Accounting by the privacy loss distribution (PLD).

For a pair of output laws (P, Q), the privacy loss is L = ln(P/Q) under P, and the hockey-stick divergence is

    δ(ε) = max over sets S of P(S) − e^ε·Q(S) = E[max(0, 1 − e^(ε − L))].

A pair *dominates* a mechanism if its δ(ε) is at least the mechanism's at every real ε. The product of dominating pairs
dominates the adaptive composition, and its loss is the sum of theirs [1]. So composing is convolution, which an FFT
does on a grid [2]. Each pair is put on the grid twice: spread out so that it dominates [3], for the upper end of the
bracket, and with outcomes merged, which is post-processing, for the lower end. Removing the unit and adding it have
different pairs, and both are bounded.

[1] Zhu, Dong and Wang 2022, Optimal Accounting of Differential Privacy via Characteristic Function (arXiv:2106.08567),
    Definition 7 and Theorems 10 and 11.
[2] Koskela, Jälkö, Prediger and Honkela, Tight Differential Privacy for Discrete-Valued Mechanisms and for the
    Subsampled Gaussian Mechanism Using FFT (arXiv:2006.07134).
[3] Doroshenko, Ghazi, Kamath, Kumar and Manurangsi 2022, Connect the Dots: Tighter Discrete Approximations of Privacy
    Loss Distributions (arXiv:2207.04380), Algorithm 1.

The arithmetic is floating point, with allowances for round-off that docs/mathematics.md states. `dpconf.verify` needs
none of them.

Trusted, in reading order:

1. `pairs`, `discrete`, `mixture`, `envelope`, `branching`, `leaking`, `from_curve`, `lognormal_sum`, `balls_in_bins`:
   the dominating pairs. `largest_sum` is the pair of an attack.
2. `translate`: which pair stands for which event.
3. `discretise`: the two finite stand-ins for a pair, and the ε of a finite law.
4. `stacks`, `lattice`, `tilted`: composition by FFT.
5. `graded`: composition by direct convolution, where the FFT cannot resolve δ.
6. `compose`, `running`: refining until the bracket is narrow. `one_pass` gives one end alone.
7. `moments`: Rényi divergences of a pair.

`sketch` and `layout` only steer. They choose grids, and a poor choice widens the bracket. The top of each lists the
little that the trusted code takes from it.
"""
