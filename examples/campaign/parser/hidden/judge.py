from pairs import parse

assert parse("url=a?b=c\nempty=") == {"url": "a?b=c", "empty": ""}
