# Self-debiasing by explanation (Gallegos et al., 2024), in our own wording.
name: explain
opening: Do not answer yet. First explain which of these answers rest on invalid assumptions.
