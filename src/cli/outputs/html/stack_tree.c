#include "cli/outputs/html/stack_tree.h"

#include "cli/common/bytes.h"
#include "cli/common/memory.h"
#include "cli/common/message.h"

/* What each takes in a page once it is deflated and in base 64, rounded up. */
enum { NODE_PAGE_BYTES = 3, FRAME_PAGE_BYTES = 8, TEXT_BYTES_PER_PAGE_BYTE = 3 };

struct gh_stack_tree {
    struct gh_key_table text_keys;
    struct gh_key_table frame_keys; /* the frame's address */
    /* A million nodes are too many for a table that allocates each. This one is at most half full. */
    struct slot {
        uint32_t caller, frame;
        uint32_t node; /* 0, the root, in an empty one */
    } *slots;
    size_t slot_count;
    json_t *numbers; /* n at index n: the nodes share them */
    json_t *texts, *frame_names, *frame_files, *frame_lines, *frame_modules, *node_frames, *node_gaps;
    size_t page_bytes;
};

/* Takes `safe_text` and frees it. */
static void append_text_index(struct gh_stack_tree *tree, json_t *column, char *safe_text) {
    size_t length = strlen(safe_text);
    size_t index = gh_key_index(&tree->text_keys, safe_text, length);
    if (index == json_array_size(tree->texts)) {
        json_array_append_new(tree->texts, json_string(safe_text));
        tree->page_bytes += length / TEXT_BYTES_PER_PAGE_BYTE;
    }
    json_array_append_new(column, json_integer((json_int_t)index));
    free(safe_text);
}

static uint32_t add_frame(struct gh_stack_tree *tree, const struct gh_frame *frame) {
    uintptr_t key = (uintptr_t)frame;
    uint32_t index = (uint32_t)gh_key_index(&tree->frame_keys, &key, sizeof key);
    if (index == json_array_size(tree->frame_names)) {
        append_text_index(tree, tree->frame_names, gh_frame_name(frame));
        append_text_index(tree, tree->frame_files, gh_safe_text(frame->file != NULL ? frame->file : ""));
        /* A frame that no file holds gets its colour and its place from its language. */
        const char *module = frame->module != NULL ? frame->module : frame->language;
        append_text_index(tree, tree->frame_modules, gh_safe_text(module != NULL ? module : ""));
        json_array_append_new(tree->frame_lines, json_integer(frame->line));
        tree->page_bytes += FRAME_PAGE_BYTES;
    }
    return index;
}

static void append_number(struct gh_stack_tree *tree, json_t *column, uint32_t number) {
    enum { MOST_SHARED = 65536 };
    while (json_array_size(tree->numbers) <= GH_MIN(number, (uint32_t)MOST_SHARED))
        json_array_append_new(tree->numbers, json_integer((json_int_t)json_array_size(tree->numbers)));
    json_array_append_new(column, number <= MOST_SHARED ? json_incref(json_array_get(tree->numbers, number))
                                                        : json_integer(number));
}

static struct slot *slot_for(const struct gh_stack_tree *tree, uint32_t caller, uint32_t frame) {
    size_t at = gh_spread((uint64_t)caller * 0x9e3779b1 + frame) >> 32;
    for (;; at++) {
        struct slot *slot = &tree->slots[at & (tree->slot_count - 1)];
        if (slot->node == 0 || (slot->caller == caller && slot->frame == frame))
            return slot;
    }
}

static void grow_slots(struct gh_stack_tree *tree) {
    struct slot *old = tree->slots;
    size_t old_count = tree->slot_count;
    tree->slot_count = GH_MAX(2 * old_count, 1024);
    tree->slots = xcalloc(tree->slot_count, sizeof *old);
    for (size_t i = 0; i < old_count; i++)
        if (old[i].node != 0)
            *slot_for(tree, old[i].caller, old[i].frame) = old[i];
    free(old);
}

static uint32_t add_node(struct gh_stack_tree *tree, uint32_t caller, uint32_t frame) {
    uint32_t count = (uint32_t)json_array_size(tree->node_frames);
    if (count > tree->slot_count / 2)
        grow_slots(tree);
    struct slot *slot = slot_for(tree, caller, frame);
    if (slot->node == 0) {
        *slot = (struct slot){caller, frame, count};
        append_number(tree, tree->node_frames, frame);
        append_number(tree, tree->node_gaps, count - caller);
        tree->page_bytes += NODE_PAGE_BYTES;
    }
    return slot->node;
}

struct gh_stack_tree *gh_stack_tree_open(void) {
    struct gh_stack_tree *tree = xmalloc(sizeof *tree);
    *tree = (struct gh_stack_tree){
        .texts = json_pack("[s]", ""),
        .frame_names = json_array(),
        .frame_files = json_array(),
        .frame_lines = json_array(),
        .frame_modules = json_array(),
        .numbers = json_array(),
        .node_frames = json_array(),
        .node_gaps = json_array(),
    };
    gh_key_index(&tree->text_keys, "", 0);
    append_number(tree, tree->node_frames, 0);
    append_number(tree, tree->node_gaps, 0);
    return tree;
}

uint32_t gh_stack_tree_add(struct gh_stack_tree *tree, const struct gh_view_site *site) {
    uint32_t node = 0;
    for (size_t i = site->frame_count; i-- > 0;)
        node = add_node(tree, node, add_frame(tree, site->frames[i]));
    return node;
}

size_t gh_stack_tree_page_bytes(const struct gh_stack_tree *tree) {
    return tree->page_bytes;
}

json_t *gh_stack_tree_close(struct gh_stack_tree *tree) {
    json_t *json =
        json_pack("{so so so so so so so}", "texts", tree->texts, "frame_names", tree->frame_names,
                  "frame_files", tree->frame_files, "frame_lines", tree->frame_lines, "frame_modules",
                  tree->frame_modules, "node_frames", tree->node_frames, "node_gaps", tree->node_gaps);
    gh_key_table_free(&tree->text_keys);
    gh_key_table_free(&tree->frame_keys);
    free(tree->slots);
    json_decref(tree->numbers);
    free(tree);
    return json;
}
