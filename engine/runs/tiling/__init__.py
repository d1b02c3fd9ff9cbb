"""A large domain in tiles, with one Kalman update for all of them."""
