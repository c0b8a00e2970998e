"""The one loop that trains every model, and the state that lets it stop and go on."""
