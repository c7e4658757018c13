"""Shell functions through which a failed background job fails its script.

`$!` must stay the process that the author started, so a job cannot be wrapped. Its id is noted
instead, and its status is collected at a bare `wait` and when the script ends. A job is forgotten
once the script has stopped it, or has waited for it by its id and so has had its status.
"""

import re

NOTE_JOB = b" keiyaku_started;"
COLLECT = b"keiyaku_collect %s"

# A subshell inherits the list, but cannot wait for the jobs on it, so it starts a new one.
# In zsh, `false && job &` starts no job, and leaves `$!` as it was.
_OWN_JOBS = """
keiyaku_own_jobs() {
  keiyaku_shell=${BASHPID:-$(exec /bin/sh -c 'echo $PPID')};
  [ "$keiyaku_shell" = "${keiyaku_owner-}" ] || keiyaku_jobs=;
  keiyaku_owner=$keiyaku_shell;
};
keiyaku_started() {
  keiyaku_own_jobs;
  [ "$!" = "${keiyaku_last-0}" ] || keiyaku_jobs="$keiyaku_jobs $!";
  keiyaku_last=$!;
};
keiyaku_is() {
  case $1 in
    running) BUILTIN kill -0 "$2" 2>/dev/null;;
    ended) ! BUILTIN kill -0 "$2" 2>/dev/null;;
  esac;
};
"""
# Forgets the jobs that the other arguments name. If they name none, as `%1` does not, it forgets
# all that are in the state that the first argument gives. `eval` splits the list in zsh too.
_FORGET = """
keiyaku_forget() {
  keiyaku_own_jobs;
  keiyaku_state=$1;
  shift;
  keiyaku_words=$(printf ' %s ' "$@");
  eval "set -- $keiyaku_jobs";
  for keiyaku_job in ${1+"$@"}; do
    case $keiyaku_words in *" $keiyaku_job "*) keiyaku_state=named;; esac;
  done;
  keiyaku_jobs=;
  for keiyaku_job in ${1+"$@"}; do
    case $keiyaku_words in *" $keiyaku_job "*) continue;; esac;
    [ $keiyaku_state != named ] && keiyaku_is $keiyaku_state "$keiyaku_job" ||
      keiyaku_jobs="$keiyaku_jobs $keiyaku_job";
  done;
};
"""
# Takes the status of the jobs that have ended, or of all, and returns its first argument. A job
# that ended by SIGHUP, SIGINT or SIGTERM was stopped, if perhaps by a program that the script ran.
_COLLECT = """
keiyaku_collect() {
  keiyaku_own_jobs;
  keiyaku_result=$1;
  keiyaku_state=${2-ended};
  eval "set -- $keiyaku_jobs";
  keiyaku_jobs=;
  for keiyaku_job in ${1+"$@"}; do
    if [ $keiyaku_state = ended ] && keiyaku_is running "$keiyaku_job"; then
      keiyaku_jobs="$keiyaku_jobs $keiyaku_job";
    else
      keiyaku_status=0;
      BUILTIN wait "$keiyaku_job" || keiyaku_status=$?;
      case $keiyaku_status in 0|129|130|143) ;; *) /bin/sh -c "exit $keiyaku_status";; esac;
    fi;
  done;
  return "$keiyaku_result";
};
wait() {
  [ $# != 0 ] || keiyaku_collect 0 all;
  keiyaku_status=0;
  BUILTIN wait ${1+"$@"} || keiyaku_status=$?;
  [ $# = 0 ] || keiyaku_forget ended "$@";
  return $keiyaku_status;
};
kill() { [ "${1-}" = -0 ] || keiyaku_forget running ${1+"$@"}; BUILTIN kill ${1+"$@"}; };
"""
_STOPPER = 'NAME() { keiyaku_forget running ${1+"$@"}; RUN NAME ${1+"$@"}; };'
_OTHER_STOPPERS = {"pkill": "command", "killall": "command", "disown": "BUILTIN"}


def prelude(script: str, shell: str) -> str:
    """The functions, on one line so that the script's lines keep their numbers."""
    text = _OWN_JOBS + _FORGET + _COLLECT
    for name, runner in _OTHER_STOPPERS.items():
        if name in script:
            text += _STOPPER.replace("NAME", name).replace("RUN", runner)
    builtin = "builtin"
    if shell == "sh":
        builtin = "command"
    return re.sub(r"\s*\n\s*", " ", text.replace("BUILTIN", builtin)).strip() + " "
