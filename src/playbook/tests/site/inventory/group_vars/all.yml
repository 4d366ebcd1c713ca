beaten: all
place: inventory
