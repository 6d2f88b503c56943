"""One module for each command. Each imports its machinery when it runs, so help is quick."""
