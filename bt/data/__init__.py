"""Readers that turn a data set into `Item`s, and the few-shot examples that suit each."""
