"""What Clotwatch says about a series, and how it is written down."""
