of_guest: exposed
