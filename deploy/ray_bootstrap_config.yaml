# A Ray head asks cloud metadata services where it runs, even with its usage statistics off,
# unless this file is in its home folder. An empty mapping changes nothing else.
{}
