#include "profile/python_stack.h"

#include "profile/python_frame.h"
#include "profile/readable.h"
#include "profile/unwind.h"

enum {
    MAX_NATIVE_FRAMES = 16 * GH_MAX_FRAMES,
    /* Of Python's, shown or not. It ends a chain that leads back to itself. */
    MAX_VISITS = 4 * GH_MAX_FRAMES,
    /* Deep recursion in C must leave room for the Python code that started it. */
    MAX_INNER_FRAMES = GH_MAX_FRAMES * 3 / 4,
    /* From 3.12, the `owner` of an entry frame is this or more. */
    OWNED_BY_LOOP = 3,
};

struct weave {
    uint64_t *frames;
    size_t depth;
    size_t python_end;        /* the depth just after the last Python frame; 0 before the first */
    struct gh_python *python; /* once its loop was met */
    uintptr_t next;           /* Python's frame, or 0 */
    struct gh_python_memo last;
    unsigned visits;
    bool is_finished;
};

static void add_python_frame(struct weave *weave, uint64_t frame) {
    size_t kept = weave->python_end;
    if (kept == 0)
        kept = GH_MIN(weave->depth, (size_t)MAX_INNER_FRAMES);
    else
        for (size_t i = kept; i < weave->depth; i++)
            if (gh_frame_module(weave->frames[i]) != weave->python->module)
                weave->frames[kept++] = weave->frames[i];
    if (kept < GH_MAX_FRAMES)
        weave->frames[kept++] = frame;
    weave->depth = weave->python_end = kept;
    weave->is_finished = kept == GH_MAX_FRAMES;
}

/* Adds the frames that one call of the loop runs. */
static void add_one_call(struct weave *weave) {
    const struct gh_python_layout *layout = &weave->python->layout;
    for (bool is_entry = false; !is_entry && weave->next != 0 && !weave->is_finished;) {
        uintptr_t frame = weave->next;
        uint8_t mark = layout->minor < 11 ? 1 : gh_object_byte(frame, layout->entry_mark);
        is_entry = mark >= (layout->minor < 12 ? 1 : OWNED_BY_LOOP);
        uint64_t word =
            is_entry && layout->minor >= 12 ? 0 : gh_python_frame_word(weave->python, frame, &weave->last);
        if (word != 0)
            add_python_frame(weave, word);
        weave->next = ++weave->visits < MAX_VISITS ? gh_object_word(frame, layout->previous) : 0;
    }
}

/* False if the loop has no Python frames to show here. */
static bool replace_loop(struct weave *weave, struct gh_python *python) {
    if (!weave->python) {
        weave->python = python;
        weave->next = gh_python_top_frame(python);
    }
    if (weave->python != python)
        return false;
    if (weave->next != 0) {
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
    if (!weave->python) {
        weave->python = gh_python_last_asked();
        weave->next = weave->python ? gh_python_top_frame_by_key(weave->python) : 0;
    }
    if (weave->next != 0 && weave->python_end != 0 && is_native_stack_whole)
        weave->depth = weave->python_end;
    while (weave->next != 0 && !weave->is_finished)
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
