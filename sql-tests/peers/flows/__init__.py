"""What the tests of dataflows share: random flows and changes, models, and receivers of notifications."""
