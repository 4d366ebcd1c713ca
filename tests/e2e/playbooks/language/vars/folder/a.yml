winner: a
