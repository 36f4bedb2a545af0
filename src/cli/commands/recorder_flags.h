/* The flags that `run` and `record` share. */
#ifndef GH_CLI_COMMANDS_RECORDER_FLAGS_H
#define GH_CLI_COMMANDS_RECORDER_FLAGS_H

#include "cli/commands/command.h"
#include "cli/recorder/recorder.h"

#define GH_RECORDER_FLAGS(options)                                                             \
    {.name = "output",                                                                         \
     .letter = 'o',                                                                            \
     .kind = GH_FLAG_PATH,                                                                     \
     .value = (void *)&(options).path,                                                         \
     .value_name = "FILE",                                                                     \
     .help = "write the recording to FILE, instead of a fresh name in the working directory"}, \
        {.name = "force",                                                                      \
         .letter = 'f',                                                                        \
         .kind = GH_FLAG_SWITCH,                                                               \
         .value = &(options).force,                                                            \
         .help = "replace FILE if it exists"},                                                 \
        {.name = "interval",                                                                   \
         .kind = GH_FLAG_DURATION,                                                             \
         .value = &(options).interval_ms,                                                      \
         .given = &(options).interval_given,                                                   \
         .value_name = "TIME",                                                                 \
         .default_text = "100ms",                                                              \
         .minimum = 1,                                                                         \
         .maximum = 86400000,                                                                  \
         .help = "the time between readings; a very large process is read less often"}

#endif
