# shellcheck shell=bash
# Completion for bpfpmu. Commands, options and their choices are read from its --help.

_bpfpmu_offer() { mapfile -t COMPREPLY < <(compgen -W "$1" -- "$2"); }

_bpfpmu() {
  local program=$1 word=$2 previous=$3 help entry
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then
    _bpfpmu_offer "--help --version $("$program" --help 2>/dev/null |
      sed -n '/^Subcommands:/,/^$/s/^  \([a-z][a-z-]*\).*/\1/p')" "$word"
    return
  fi
  [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]] && return

  # Each option on one line. bash splits --option=value into three words.
  help=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -z 's/\n    */  /g' | grep '^  -')
  [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
  [[ $previous =~ ^-[-[:alnum:]]+$ ]] && entry=$(grep -E -- "^  ([^ ]*,)?${previous}[, ]" <<<"$help")

  if [[ ${entry:-} =~ ^\ \ [^\ ]+\ WORD\ .*:\ (.*)$ ]]; then
    _bpfpmu_offer "${BASH_REMATCH[1]//,/}" "$word"
  elif [[ $word == -* ]]; then
    _bpfpmu_offer "$(cut -d' ' -f3 <<<"$help" | tr , ' ')" "$word"
  fi
}

# Where there is nothing to offer, bash completes a file name.
complete -o default -F _bpfpmu bpfpmu
