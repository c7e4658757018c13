from keiyaku.contract.record.run_options import RunOptions
from keiyaku.run_store import Run, RunRequest, RunStore
from keiyaku.world import World


def test_a_wait_for_a_contract_includes_a_detached_run_whose_process_is_still_starting(project):
    project.run("bind", "-", stdin="# It\n## Objective\nDo it.\n")
    root = str(project.root)
    request = RunRequest(contracts=("kei/it",))
    starting = Run(request=request, options=RunOptions(), repository=root, workdir=root)
    _, lock = RunStore(World.at(root)).begin(starting)
    project.run("wait", "kei/it", "--timeout", "100ms", exit=124)
    lock.release()
    project.run("wait", "kei/it", "--timeout", "30s")
