# Runs $git. Where that would use a git directory in $real, it uses the copy in $mirror.
# mirror.py sets those three variables above this text.

# Prints the top of the checkout that these arguments lead git to, and fails if there is none.
find_checkout() {
    while [ $# -gt 0 ]; do
        case $1 in
            -C) CDPATH= cd -P -- "${2:-.}" && shift || return ;;
            -c) shift ;;
            --git-dir* | --bare | init | clone) return 1 ;;
            -*) ;;
            *) break ;;
        esac
        [ $# -gt 0 ] && shift
    done
    cd -P . || return
    top=$PWD
    until [ -e "$top/.git" ]; do
        [ -n "$top" ] || return
        top=${top%/*}
    done
    printf %s "$top"
}

if [ -z "${GIT_DIR-}" ] && top=$(find_checkout "$@" 2>/dev/null); then
    own=$top/.git
    if [ -f "$own" ]; then
        IFS= read -r line <"$own"
        own=$(cd "$top" && CDPATH= cd -P -- "${line#gitdir: }" 2>/dev/null && pwd)
    fi
    case $own in
        "$real" | "$real"/*)
            copy=$mirror${own#"$real"}
            [ -f "$copy/HEAD" ] && exec "$git" --git-dir="$copy" --work-tree="$top" "$@"
            ;;
    esac
fi
exec "$git" "$@"
