"""Reading what test runners report.

Each runner or report format has a module here, with one class that extends `protocol.Runner`.
To add one, write its module and put its class in `all_readers.READERS`.
"""
