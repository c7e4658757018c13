"""What tokens cost, for agents that do not say."""

from typing import Any

from keiyaku.akuma.model.events import Usage
from keiyaku.akuma.model.records import Archetype, Price

# For a model that nobody has a price for. It is high, so that a budget holds.
FLAT_RATE = Price(input=5, output=25)


def of(usage: Usage, archetype: Archetype) -> float | None:
    """By the archetype's own price, or else by the model's list price. None if there is neither."""
    if archetype.price:
        return at(archetype.price, usage)
    model = usage.model or archetype.model
    if not model:
        return None
    return _list_price(usage, model, archetype.base_url)


def at(price: Price, usage: Usage) -> float:
    read, written = _cached(usage)
    total = usage.input_tokens * price.input + usage.output_tokens * price.output
    if price.cache_read is not None:
        total += read * (price.cache_read - price.input)
    if price.cache_write is not None:
        total += written * (price.cache_write - price.input)
    return total / 1e6


def _cached(usage: Usage) -> tuple[int, int]:
    """The tokens read from the cache and written to it. Both are parts of the input."""
    read = min(usage.cache_read_tokens, usage.input_tokens)
    return read, min(usage.cache_write_tokens, usage.input_tokens - read)


def _list_price(usage: Usage, model: str, base_url: str | None) -> float | None:
    """From the table that comes with the library, which is never asked to fetch a newer one."""
    import genai_prices  # With its table, this takes half a second.

    read, written = _cached(usage)
    # Who serves a model sets its price, so that comes before the model's maker.
    lookups: list[tuple[str, dict[str, Any]]] = []
    if base_url:
        lookups.append((model, {"provider_api_url": base_url}))
    vendor, slash, name = model.partition("/")
    if slash:
        lookups.append((name, {"provider_id": vendor}))
    lookups.append((model, {}))
    for name, where in lookups:
        try:
            tokens = genai_prices.Usage(
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cache_read_tokens=read,
                cache_write_tokens=written,
            )
            total = genai_prices.calc_price(tokens, name, **where).total_price
        except (LookupError, ValueError):
            continue
        if total:  # The table also lists models for which it has no price.
            return float(total)
    return None
