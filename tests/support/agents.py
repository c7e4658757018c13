"""Real agent programs, each in a fresh home and pointed at a scripted model."""

from pathlib import Path


def claude_env(model, home):
    """All that Claude Code needs to run in `home` and talk to `model` alone."""
    Path(home).mkdir(parents=True, exist_ok=True)
    return {
        "HOME": str(home),
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "made-up-key",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "DISABLE_AUTOUPDATER": "1",
    }


def claude_archetype(project, model, name="claude", body="", **keys):
    """Define the user's archetype `name` as the real Claude Code on `model`."""
    env = claude_env(model, project.home.parent)
    project.archetype(name, body, provider="claude", env=env, **keys)
    return name
