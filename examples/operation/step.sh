# Stands in for a real tool. Its output goes to the step's log, and exit code 0 means success.
echo "Running $OUTRIGGER_KIND on $OUTRIGGER_TARGET with $OUTRIGGER_PARAMETERS"
