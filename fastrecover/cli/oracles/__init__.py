"""Who answers on the command line: a person or a program."""
