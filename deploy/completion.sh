# shellcheck shell=bash
# Bash completion for tensord and tensorctl. The words come from --help and from the daemon.

_tensord_flags() { grep -oE -- '(^|[ ,])--[a-z][a-z-]*' | tr -d ' ,' | sort -u; }
_tensord_names() { grep -oE '^[A-Za-z0-9_-]+'; }

_tensord_complete() {
  local program=$1 current=$2 previous=$3 words='' word command='' operator='' ask=("$1") i
  COMPREPLY=()
  for ((i = 1; i < COMP_CWORD; i++)); do
    word=${COMP_WORDS[i]}
    if [[ -z $command && $word =~ ^(info|ops|run|bench|check|load|unload|models|top|trace|doctor|report|ping|tune)$ ]]; then
      command=$word
      ((i + 1 >= COMP_CWORD)) || operator=${COMP_WORDS[i + 1]}
    fi
  done
  # Bash cuts words at colons, so the target comes from the line itself.
  [[ ! ${COMP_LINE:-} =~ --target[=\ ]+([^ ]+)\  ]] || ask+=(--target "${BASH_REMATCH[1]}")
  ask=(timeout 1 "${ask[@]}")
  [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
  [[ $current != = ]] || current=

  case $previous in
    --device) words="auto cpu gpu" ;;
    --priority) words="realtime normal background" ;;
    --precision) words="f32 f16" ;;
    --transport) words="auto grpc" ;;
    --layout) words="nchw nhwc" ;;
    --opencl-device) words=none ;;
    --fit) words="stretch letterbox crop" ;;
    --units) words="auto fractions levels" ;;
    --order) words="rgb bgr" ;;
    ops) words=$("${ask[@]}" ops 2>/dev/null | _tensord_names) ;;
    unload) words=$("${ask[@]}" models 2>/dev/null | _tensord_names) ;;
    run | bench)
      words=$({ "${ask[@]}" ops && "${ask[@]}" models; } 2>/dev/null | _tensord_names)
      ;;
    --*) ;;
    *) [[ $program != *tensorctl || -n $command ]] || words="info ops run bench check load unload models top trace doctor report ping tune" ;;
  esac
  if [[ $current == -* ]]; then
    words=$({
      "$program" ${command:+"$command"} --help
      [[ ! $command =~ ^(run|bench)$ || -z $operator ]] || "${ask[@]}" ops "$operator"
    } 2>/dev/null | _tensord_flags)
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
  # Bash offers files only if nothing else matches, and a model's file may start as an operator does.
  [[ ! $previous =~ ^(run|bench)$ || ${#COMPREPLY[@]} == 0 ]] ||
    mapfile -t -O ${#COMPREPLY[@]} COMPREPLY < <(compgen -f -- "$current" | grep -E '\.(onnx|tflite)$')
}

complete -o default -F _tensord_complete tensord tensorctl
