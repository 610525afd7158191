#!/bin/sh
# Ends the processes of a guard once standard input closes. The arguments are the guard's marker and its policy.
# It finds the same processes as Guard.members, except by adoption: the process that adopted them is dead.
#
# Lists of numbers are split into words on purpose.
# shellcheck disable=SC2046,SC2086

marker=$1
policy=$2

# A batch system may signal every process of a job.
trap '' HUP INT QUIT TERM USR1 USR2

# signal_groups SIGNAL signals each process group, and succeeds if any of them exists.
signal_groups() {
  status=1
  for group in $groups; do
    kill "-$1" "-$group" && status=0
  done
  return $status
}

# grep_proc FILE OPTION PATTERN prints the pid of each process whose FILE in /proc matches.
grep_proc() {
  grep -ls "$2" -e "$3" /proc/[0-9]*/"$1" | while IFS=/ read -r _ _ pid _; do
    echo "$pid"
  done
}

# any_of NUMBER... prints a pattern for those numbers, which matches no number if there are none.
any_of() (
  IFS='|'
  set -- none "$@"
  echo "($*)"
)

# members prints the pids of the living processes that have the marker or are in the groups, and of their descendants.
# In a stat file, the last parenthesis is followed by the state, the parent and the group.
members() {
  set -- $(grep_proc environ -F "$marker") $(grep_proc stat -E "[)] [^Z] [0-9]+ $(any_of $groups) [^)]*\$")
  while [ $# -gt 0 ]; do
    echo "$@"
    set -- $(grep_proc stat -E "[)] [^Z] $(any_of "$@") [^)]*\$")
  done
}

groups=
while read -r line; do
  groups=$line
done

# List them before any signal, while parents still lead to their children.
pids=$(members)

if [ "$policy" = terminate ] && signal_groups TERM; then
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    sleep 0.2
    signal_groups 0 || break
  done
  pids="$pids $(members)"
fi
signal_groups KILL

# Look again until there are none, since one may have forked meanwhile.
rounds=0
while [ -n "$pids" ] && [ $rounds -lt 100 ]; do
  kill -KILL $pids
  rounds=$((rounds + 1))
  pids=$(members)
done
