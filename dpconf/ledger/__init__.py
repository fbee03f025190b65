"""The record of what has been spent, and the decision whether more may be."""
