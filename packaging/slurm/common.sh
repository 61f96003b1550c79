# shellcheck shell=sh
# Shared by the prologs and epilogs beside it, which slurmd runs as root with no PATH.
PATH=/usr/local/bin:/usr/bin:/bin
# shellcheck disable=SC2034  # for the scripts that source this
state=/run/bpfpmu-slurm
umask 077

# Slurm drains a node whose prolog or epilog fails, and no measurement is worth that.
trap 'exit 0' EXIT

# True if the job's --comment holds this word. Older versions of Slurm do not pass the comment on.
job_asks_for() {
  case ${SLURM_JOB_COMMENT-$(timeout 10 squeue --noheader --format %k --jobs "$SLURM_JOB_ID")} in
    *"$1"*) return 0 ;;
  esac
  return 1
}
