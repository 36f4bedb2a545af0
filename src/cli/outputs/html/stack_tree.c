#include "cli/outputs/html/stack_tree.h"

#include "cli/common/bytes.h"
#include "cli/common/memory.h"
#include "cli/common/message.h"

/* What each takes in a page once it is deflated and in base 64, rounded up. */
enum { NODE_PAGE_BYTES = 3, FRAME_PAGE_BYTES = 8, TEXT_BYTES_PER_PAGE_BYTE = 3 };

#define NO_FRAME UINT32_MAX

struct gh_stack_tree {
    struct gh_key_table text_keys;
    struct gh_key_table frame_keys; /* the frame's address */
    struct gh_key_table node_keys;  /* the caller's node and the frame */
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
        append_text_index(tree, tree->frame_modules,
                          gh_safe_text(frame->module != NULL ? frame->module : ""));
        json_array_append_new(tree->frame_lines, json_integer(frame->line));
        tree->page_bytes += FRAME_PAGE_BYTES;
    }
    return index;
}

static uint32_t add_node(struct gh_stack_tree *tree, uint32_t caller, uint32_t frame) {
    const uint32_t key[] = {caller, frame};
    uint32_t node = (uint32_t)gh_key_index(&tree->node_keys, key, sizeof key);
    if (node == json_array_size(tree->node_frames)) {
        json_array_append_new(tree->node_frames, json_integer(frame));
        json_array_append_new(tree->node_gaps, json_integer(node - caller));
        tree->page_bytes += NODE_PAGE_BYTES;
    }
    return node;
}

struct gh_stack_tree *gh_stack_tree_open(void) {
    struct gh_stack_tree *tree = xmalloc(sizeof *tree);
    *tree = (struct gh_stack_tree){
        .texts = json_pack("[s]", ""),
        .frame_names = json_array(),
        .frame_files = json_array(),
        .frame_lines = json_array(),
        .frame_modules = json_array(),
        .node_frames = json_array(),
        .node_gaps = json_array(),
    };
    gh_key_index(&tree->text_keys, "", 0);
    add_node(tree, 0, NO_FRAME);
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
    gh_key_table_free(&tree->node_keys);
    free(tree);
    return json;
}
