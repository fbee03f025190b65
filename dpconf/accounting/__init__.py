"""From an event tree to a bracket on ε, with its derivation. No I/O, and no knowledge of configs.

The upper end of a bracket is proved, and the lower end is a loss that really occurs. A source written as theorem
`name` is the `Theorem` with that id, which gives its statement and its paper.

Trusted, in reading order (after `dpconf.core.events` and `dpconf.core.algebra`):

1. `bound`, `theorems`: what an answer is, and what it may cite.
2. `accountant`: which bounds are computed, and how they are combined.
3. `readings`, `schedules`, `attained`: the events that stand for a plan at the upper end, and at the lower.
4. `gaussian`, `logarithms`: the closed form, and sums that would overflow.
5. `pld`, `loss_distribution`: the privacy loss distribution of pairs, and of events. `pld` has its own reading order.
6. `divergences`, `renyi`: Rényi DP, for single mechanisms and for event trees.
7. `profile`, `best_of`: δ at every ε, for any event and for the best of many tries.
8. `running`, `filters`, `curve_costs`, `risk`: ε along the way, budgets that are spent adaptively, and what an attack
   can do.
9. `rho`, `loss_limit`: the bracket on ρ, and a claim in either measure.

These only steer, and need not be trusted:

- `methods` picks among methods that are all sound;
- `estimate`, `thinning` and `guess` say where to start looking, and `accountant.estimated_bound` ranks candidates;
- `search` and `calibrate` look for the least noise. They return a value that was itself tested, and whatever dpconf
  writes is audited again.
"""
