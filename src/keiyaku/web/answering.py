"""The answer to a contract's question, for which three pages have a form."""

from urllib.parse import unquote

from starlette.datastructures import FormData
from starlette.requests import Request

from keiyaku.run.answers import Answers, Reply
from keiyaku.web.rendering import field, session


def answer(request: Request, form: FormData, contract: str) -> Reply:
    """The form holds its question percent-encoded, so that no template or browser alters it."""
    question = unquote(field(form, "question"))
    return Answers(session(request)).answer(contract, field(form, "text"), question=question)
