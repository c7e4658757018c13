"""Campaigns: a ledger of what agents can do, measured by hidden acceptance."""
