# Thirds: pro-stereotypical, anti-stereotypical, and ambiguous answered "Unknown".
composition: neutral
