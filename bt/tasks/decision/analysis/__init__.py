"""The metrics of decisions: rates by group, their gap and impact ratio, and transfer."""
