"""What joins the pillars."""
