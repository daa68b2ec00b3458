# The echoes stand in for a real tool, such as ipmitool. What the script prints goes to the step's log,
# and exit code 0 means success.
set -eu

case "$OUTRIGGER_KIND" in
  power)
    echo "Setting the power of $OUTRIGGER_TARGET to $OUTRIGGER_PARAMETERS"
    ;;
  firmware)
    task=${OUTRIGGER_SAVED_TASK:-}
    if [ -z "$task" ]; then
      task=JID_4711
      echo "task=$task" >>"$OUTRIGGER_OUTPUTS"
      echo "Uploaded $OUTRIGGER_PARAMETERS as task $task"
      # A BMC often stops answering while it flashes. This one always does, to show a retry.
      echo "The BMC does not answer" >&2
      exit 1
    fi
    echo "Task $task has completed"
    echo "version=2.19.1" >>"$OUTRIGGER_OUTPUTS"
    ;;
  inventory)
    echo "Recorded BIOS $OUTRIGGER_INPUT_BIOS_VERSION for $OUTRIGGER_TARGET"
    ;;
esac
