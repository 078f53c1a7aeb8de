# A full-sized encoder on a CPU: enough steps to show the stage working.
steps: 4096
survey_episodes: 2
labelled: {frames: 500}
