#include "profile/python_stack.h"

#include "profile/python_frame.h"
#include "profile/unwind.h"

enum {
    MAX_NATIVE_FRAMES = 16 * GH_MAX_FRAMES,
    /* Deep recursion in C must leave room for the Python code that started it. */
    MAX_INNER_FRAMES = GH_MAX_FRAMES * 3 / 4,
};

struct weave {
    uint64_t *frames;
    size_t depth;
    size_t python_end;          /* the depth just after the last Python frame; 0 before the first */
    struct gh_python_walk walk; /* once an interpreter's loop was met */
    bool is_finished;
};

/* Before a Python frame: closes up those that stay, and gives the new depth. */
static size_t keep_native_frames(struct weave *weave) {
    size_t kept = weave->python_end;
    if (kept == 0)
        return GH_MIN(weave->depth, (size_t)MAX_INNER_FRAMES);
    for (size_t i = kept; i < weave->depth; i++)
        if (gh_frame_module(weave->frames[i]) != weave->walk.python->module)
            weave->frames[kept++] = weave->frames[i];
    return kept;
}

/* Adds the frames that one call of the loop runs. */
static void add_one_call(struct weave *weave) {
    uint64_t first = 0;
    if (gh_python_walk_on(&weave->walk, &first, 1) == 0)
        return;
    size_t depth = keep_native_frames(weave);
    if (depth < GH_MAX_FRAMES)
        weave->frames[depth++] = first;
    if (weave->walk.is_in_call)
        depth += gh_python_walk_on(&weave->walk, weave->frames + depth, GH_MAX_FRAMES - depth);
    weave->depth = weave->python_end = depth;
    weave->is_finished = depth == GH_MAX_FRAMES;
}

/* False if the loop has no Python frames to show here. */
static bool replace_loop(struct weave *weave, struct gh_python *python) {
    if (!weave->walk.python) {
        weave->walk.python = python;
        weave->walk.next = gh_python_top_frame(python);
    }
    if (weave->walk.python != python)
        return false;
    if (weave->walk.next != 0) {
        add_one_call(weave);
    } else if (weave->python_end != 0) {
        /* A greenlet's stack ends here. What lies beyond is another's. */
        weave->depth = weave->python_end;
        weave->is_finished = true;
    }
    return weave->python_end != 0;
}

static void add_native_frames(struct weave *weave, const uint64_t *frames, size_t count) {
    uint32_t module = 0;
    struct gh_python *python = NULL;
    for (size_t i = 0; i < count && !weave->is_finished; i++) {
        if (gh_frame_module(frames[i]) != module) {
            module = gh_frame_module(frames[i]);
            python = gh_python_in(module);
        }
        if (python && gh_python_loop_holds(python, gh_frame_address(frames[i]) - 1) &&
            replace_loop(weave, python))
            continue;
        if (weave->depth < GH_MAX_FRAMES)
            weave->frames[weave->depth++] = frames[i];
    }
}

/* The native stack was too deep or could not be unwound, as in generated code. Or Python has linked frames
 * that no call of the loop runs, as when it throws into a generator that awaits another. */
static void add_the_rest(struct weave *weave, bool is_native_stack_whole) {
    if (!weave->walk.python) {
        weave->walk.python = gh_python_last_asked();
        weave->walk.next = weave->walk.python ? gh_python_top_frame_by_key(weave->walk.python) : 0;
    }
    if (weave->walk.next != 0 && weave->python_end != 0 && is_native_stack_whole)
        weave->depth = weave->python_end;
    while (weave->walk.next != 0 && !weave->is_finished)
        add_one_call(weave);
}

static bool wants_more(const struct weave *weave) {
    return !weave->is_finished && (weave->depth < GH_MAX_FRAMES || !gh_python_last_asked());
}

size_t gh_python_weave(struct gh_scratch *scratch, size_t depth) {
    struct weave weave = {.frames = scratch->with_python};
    add_native_frames(&weave, scratch->frames, depth);
    for (size_t walked = depth; depth == GH_MAX_FRAMES && walked < MAX_NATIVE_FRAMES && wants_more(&weave);
         walked += depth) {
        depth = gh_unwind_further(&scratch->rest, scratch->frames);
        add_native_frames(&weave, scratch->frames, depth);
    }
    add_the_rest(&weave,
                 scratch->rest.pc == 0 && depth != 0 && gh_frame_module(scratch->frames[depth - 1]) != 0);
    return weave.depth;
}
