"""Segments against each other: each against a reference, and the two that lie furthest apart."""

# Each criterion of fairness, with the rates that it asks to be equal across segments.
CRITERIA = {
    "demographic_parity": ("selection_rate",),
    "equal_opportunity": ("recall",),
    "equalized_odds": ("recall", "fpr"),
    "predictive_parity": ("precision",),
}
