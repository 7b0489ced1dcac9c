"""The instructions and tools that each framework's agent is given."""

INSTRUCTIONS = "You look after the customers of a bicycle shop."


def look_up_order(order: str) -> dict[str, str]:
    """Find an order by its number."""
    return {"order": order, "item": "a copper bell"}


def refund_order(order: str) -> str:
    """Pay an order back."""
    raise ValueError("the order was already refunded")
