"""Workers that are a shell: each prompt is a script."""


class Shell:
    def __init__(self, project, *options, env=None):
        self.project = project
        self.env = env
        project.archetype(
            "shell", provider="command", command=["bash", "-c", "exec 2>&1; bash; true"]
        )
        self.receipt = project.json("call", "shell", *options, env=env)
        self.id = self.receipt["id"]

    def __call__(self, script):
        return self.project.json("ask", self.id, script, env=self.env)["answer"]

    def succeeds(self, script):
        return self(f"({script}) >/dev/null 2>&1 && echo yes") == "yes"
