"""The theorems that take an event to a bracket on ε. Those that lead up to the event stand beside their stages."""

from dpconf.core.derivation import Theorem, checked
from dpconf.core.sources import BUN_STEINKE, CANONNE, DERIVED, DONG, DWORK_ROTH, ZHU

GAUSSIAN_COMPOSITION = Theorem(
    "gaussian-composition",
    "Composition of Gaussians",
    "Gaussian releases with parameters μ₁ … μₙ, even chosen adaptively, compose to exactly one with "
    "μ² = μ₁² + … + μₙ².",
    f"{DONG}, Corollary 3.3",
)
ANALYTIC_GAUSSIAN = Theorem(
    "analytic-gaussian",
    "Exact privacy of Gaussian noise",
    "The pair N(μ, 1), N(0, 1) is (ε, δ)-DP if and only if Φ(μ/2 − ε/μ) − e^ε · Φ(−μ/2 − ε/μ) ≤ δ. So no finite ε "
    "holds at δ = 0.",
    "Balle and Wang 2018, Improving the Gaussian Mechanism for Differential Privacy, Theorem 8",
)
LAPLACE_CURVE = Theorem(
    "laplace-curve",
    "Exact privacy of Laplace noise",
    "The pair Laplace(ε₀, 1), Laplace(0, 1) has δ(ε) = 1 − e^((ε − ε₀)/2) for 0 ≤ ε ≤ ε₀.",
    "Google's dp_accounting 0.7.0, LaplacePrivacyLoss",
)
BASIC_COMPOSITION = Theorem(
    "basic-composition",
    "Basic composition",
    "Releases that are (εᵢ, δᵢ)-DP, even chosen adaptively, are together (Σεᵢ, 1 − ∏(1 − δᵢ))-DP. That δ is at "
    "most Σδᵢ.",
    f"{DWORK_ROTH}, Theorem 3.16, for the sums; the product is {DERIVED}",
)
DOMINATING_COMPOSITION = Theorem(
    "dominating-composition",
    "Composition of privacy losses",
    "If pairs (Pᵢ, Qᵢ) dominate the releases, their product dominates the adaptive composition. Its loss L is "
    "the sum of the independent losses ln(Pᵢ/Qᵢ), and δ(ε) = E[max(0, 1 − e^(ε − L))]. Plain Gaussians are first "
    "merged into one.",
    f"{ZHU}, Theorem 10",
    (checked("Adding the unit and removing it are both computed, and the worse is reported."),),
)
MERGED_STAGES = Theorem(
    "merged-stages",
    "Merging the stages of a noise schedule",
    "Steps that differ only in their Gaussian noise, with μ from a to b, are together dominated by as many equal "
    "tosses of a public coin between the steps at a and at b. Its chance is worked out from the steps' μ.",
    DERIVED,
)
CONNECT_THE_DOTS = Theorem(
    "connect-the-dots",
    "Upper bound on a grid",
    "Splitting each loss between the two grid points around it, so that its mass under both P and Q is kept, "
    "gives a pair that dominates the original.",
    "Doroshenko et al. 2022, Connect the Dots: Tighter Discrete Approximations of Privacy Loss Distributions, "
    "Algorithm 1",
    (checked("Cut tails, wrap-around and an allowance for round-off are charged to δ."),),
)
THRESHOLD_ATTACK = Theorem(
    "threshold-attack",
    "Lower bound by an attack",
    "Any set S of outputs shows that δ(ε) ≥ P(S) − e^ε · Q(S). Here S is where the losses sum to a threshold or more.",
    f"The definition of DP, with post-processing: {DWORK_ROTH}, Proposition 2.1",
)
ATTAINED_CASE = Theorem(
    "attained-case",
    "A case that occurs",
    "Where the worst case is only bounded, the lower end is that of a pair of laws which some pipeline that fits the "
    "config really has.",
    f'The cases are {DERIVED}, under "Where the bracket is wide"',
)
RENYI_COMPOSITION = Theorem(
    "renyi-composition",
    "Rényi composition",
    "At any order α > 1, the Rényi divergences of adaptively chosen releases add up, to r. A Gaussian has α·μ²/2.",
    "Mironov 2017, Rényi Differential Privacy, Propositions 1 and 5 to 7; for sampling, Mironov, Talwar and "
    "Zhang 2019, Rényi Differential Privacy of the Sampled Gaussian Mechanism, Section 3.3; the divergences of "
    f"other dominating pairs are {DERIVED}",
)
RENYI_CONVERSION = Theorem(
    "renyi-conversion",
    "From Rényi DP to (ε, δ)",
    "With outcomes of probability δ₀ set aside, a divergence of at most r at order α gives "
    "ε = r + ln(1 − 1/α) − ln(α·(δ − δ₀))/(α − 1).",
    f"{CANONNE}, Proposition 12",
)
PAIR_FROM_RENYI = Theorem(
    "pair-from-renyi",
    "A pair from Rényi divergences",
    "The divergences of a part that is known by nothing else give it a δ at every ε. The lower convex hull of those "
    "points is the curve of a pair that dominates it.",
    f"{CANONNE}, Proposition 12; the pair is {DERIVED}",
)
BEST_OF_PROFILE = Theorem(
    "best-of-profile",
    "The profile of the best try",
    "If each try has the curve δ(ε), the best of a random number with mean m has at most m·δ(ε − s). For a "
    "logarithmic (η = 0) or geometric (η = 1) number, s = (1 + η)·ln(e^ε₁ + δ(ε₁)·(1 − γ)/γ) for any ε₁ ≥ 0. For a "
    "Poisson number, s = m·δ(0). At each ε, the lesser of this and the bound by Rényi DP is taken.",
    f"Koskela, Redberg and Wang 2024, Privacy Profiles for Private Selection; the form used is {DERIVED}",
)
ZCDP_COMPOSITION = Theorem(
    "zcdp-composition",
    "Composition in zCDP",
    "The ρ of adaptively chosen releases add up, and so do the δ that they set aside. A Gaussian has ρ = μ²/2, and "
    "an (ε, δ)-DP release has ρ = ε²/2 with its δ set aside. Sampling never raises ρ.",
    f"{BUN_STEINKE}, Propositions 1.4 and 1.6, Lemma 1.7 and Section 8",
)
ZCDP_ATTAINED = Theorem(
    "zcdp-attained",
    "Lower bound by a divergence",
    "ρ is at least the Rényi divergence over its order, at order 1 and in the limit of high orders. At order 1 that "
    "is the mean loss m. With δ set aside, a loss of variance v still gives ρ ≥ m − (√(δ·v) + δ)/(1 − δ).",
    f'{BUN_STEINKE}, Definition 1.1; the form with δ is {DERIVED}, under "A lower end on ρ"',
)
