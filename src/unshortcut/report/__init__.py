"""Results for people to read. Users' text stays text in all of them."""
