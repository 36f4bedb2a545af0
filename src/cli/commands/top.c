/* `glassheap top`: the keys, and when to read again. */
#include "base/clock.h"
#include "cli/analysis/viewer.h"
#include "cli/commands/reader_flags.h"
#include "cli/outputs/top/screen.h"
#include "cli/symbols/debuginfod.h"

#include <unistd.h>

enum { ESCAPE = 27, DELETE = 127, CONTROL_L = 12, TIDY_MS = 1000 };

static uint64_t interval_ms;
static const char *when;
static pid_t chosen_pid;

/* The keys that sort, in the order in which `s` goes through them. */
static const struct {
    int key;
    enum gh_measure order;
} orders[] = {{'r', GH_MEASURE_RESIDENT}, {'l', GH_MEASURE_LIVE},      {'p', GH_MEASURE_PINNED},
              {'c', GH_MEASURE_COLD},     {'a', GH_MEASURE_ALLOCATED}, {'b', GH_MEASURE_LIVE_BLOCKS}};

struct top {
    struct gh_viewer *viewer;
    struct gh_board board;
    /* In a live service: the process that the user has turned to, or 0, and whether to turn to the next */
    pid_t picked_pid;
    bool wants_next;
    /* The place in a recording */
    const struct gh_view_process *process;
    size_t moment_index, moment_count;
};

/* Until the user picks one, it is the process with the weightiest finding. They take turns by pid. */
static const struct gh_view *choose_live(struct top *top, const struct gh_service *service) {
    const struct gh_view *chosen = service->view, *lowest = chosen, *next = NULL;
    pid_t wanted =
        top->picked_pid == 0 && service->finding_count > 0 ? service->findings[0].pid : top->picked_pid;
    for (size_t i = 0; i < service->member_count; i++) {
        const struct gh_view *view = service->members[i].live_view;
        pid_t pid = view->process->pid;
        chosen = pid == wanted ? view : chosen;
        lowest = pid < lowest->process->pid ? view : lowest;
        next = pid > top->board.snapshot.pid && (!next || pid < next->process->pid) ? view : next;
    }
    if (top->wants_next) {
        chosen = next ? next : lowest;
        top->picked_pid = chosen->process->pid;
        top->wants_next = false;
    }
    return chosen;
}

static void show(struct top *top, const struct gh_view *view) {
    struct gh_service *service = gh_service_open(view);
    gh_board_show(&top->board, service, view->moment ? view : choose_live(top, service));
    gh_service_close(service);
    top->process = view->process;
    top->moment_index = view->moment ? (size_t)(view->moment - view->moments) : 0;
    top->moment_count = view->moment_count;
}

static void read_again(struct top *top) {
    struct gh_view_error error;
    const struct gh_view *view = gh_viewer_refresh(top->viewer, false, &error);
    top->board.ended = !view && error.cause == GH_INSPECT_DEAD;
    if (view)
        show(top, view);
    if (top->board.ended)
        gh_board_notify(&top->board, "The process has ended; this is its last reading. q quits.");
    else
        gh_board_notify(&top->board, view ? NULL : error.text);
}

static bool load(struct top *top, const struct gh_view_process *process, size_t moment_index) {
    struct gh_view_error error;
    const struct gh_view *view = gh_viewer_load(top->viewer, process, moment_index, &error);
    if (view)
        show(top, view);
    gh_board_notify(&top->board, view ? NULL : error.text);
    return view != NULL;
}

/* Passes over those that were never read. */
static void load_next_process(struct top *top) {
    size_t count = 0;
    const struct gh_view_process *processes = gh_viewer_processes(top->viewer, &count);
    size_t present = (size_t)(top->process - processes);
    for (size_t step = 1; step < count; step++)
        if (load(top, &processes[(present + step) % count], GH_VIEW_PEAK))
            return;
    gh_board_notify(&top->board, "The recording has no snapshot of any other process.");
}

static void move_in_recording(struct top *top, int key) {
    if (key == KEY_LEFT && top->moment_index > 0)
        load(top, top->process, top->moment_index - 1);
    else if (key == KEY_RIGHT && top->moment_index + 1 < top->moment_count)
        load(top, top->process, top->moment_index + 1);
    else if (key == 'n')
        load_next_process(top);
}

static void show_next_live(struct top *top) {
    top->wants_next = true;
    read_again(top);
}

static void sort_by(struct gh_board *board, enum gh_measure order) {
    if (!board->has_measure[order]) {
        gh_board_notify(board, order == GH_MEASURE_COLD
                                   ? "Cold bytes are in recordings of `glassheap run --cold`."
                                   : "That was not measured at this moment.");
        return;
    }
    board->order = order;
    board->follows_site = false;
    gh_board_arrange(board);
}

static void sort_by_key(struct gh_board *board, int key) {
    for (size_t i = 0; i < GH_COUNT_OF(orders); i++) {
        if (key == orders[i].key) {
            sort_by(board, orders[i].order);
        } else if ((key == 's' || key == '\t') && orders[i].order == board->order) {
            size_t next = (i + 1) % GH_COUNT_OF(orders);
            while (next != i && !board->has_measure[orders[next].order])
                next = (next + 1) % GH_COUNT_OF(orders);
            sort_by(board, orders[next].order);
            return;
        }
    }
}

static bool is_enter(int key) {
    return key == '\n' || key == '\r' || key == KEY_ENTER;
}

static bool is_backspace(int key) {
    return key == KEY_BACKSPACE || key == DELETE || key == '\b';
}

static void edit_filter(struct gh_board *board, int key) {
    size_t length = strlen(board->filter);
    if (key == ESCAPE) {
        length = 0;
    } else if (is_backspace(key)) {
        while (length > 0 && (board->filter[--length] & 0xc0) == 0x80)
            continue;
    } else if (key >= ' ' && key <= UINT8_MAX && length + 1 < sizeof board->filter) {
        board->filter[length++] = (char)key;
    }
    board->filter[length] = '\0';
    board->editing_filter = key != ESCAPE && !is_enter(key);
    gh_board_arrange(board);
}

static long rows_to_move(const struct gh_board *board, int key) {
    switch (key) {
    case KEY_UP:
    case 'k':
        return -1;
    case KEY_DOWN:
    case 'j':
        return 1;
    case KEY_PPAGE:
        return -(long)board->page_rows;
    case KEY_NPAGE:
        return (long)board->page_rows;
    case KEY_HOME:
    case 'g':
        return -INT32_MAX;
    case KEY_END:
    case 'G':
        return INT32_MAX;
    default:
        return 0;
    }
}

static void turn_to(struct gh_board *board, enum gh_page page) {
    board->page = page;
    board->first_line = 0;
}

static void press_on_sites(struct gh_board *board, int key) {
    if (is_enter(key) && board->row_count > 0) {
        gh_board_move(board, 0);
        turn_to(board, GH_PAGE_STACK);
    } else if (key == '/') {
        board->editing_filter = true;
    } else if (key == ESCAPE) {
        edit_filter(board, key);
    } else {
        sort_by_key(board, key);
    }
}

static void press(struct top *top, int key) {
    struct gh_board *board = &top->board;
    gh_board_notify(board, NULL);
    if (board->editing_filter)
        edit_filter(board, key);
    else if (rows_to_move(board, key) != 0)
        gh_board_move(board, rows_to_move(board, key));
    else if (key == '?' || key == 'h')
        turn_to(board, board->page == GH_PAGE_HELP ? GH_PAGE_SITES : GH_PAGE_HELP);
    else if (key == CONTROL_L)
        gh_screen_distrust();
    else if (key == ' ')
        board->paused = !board->paused && !board->is_recording;
    else if (board->is_recording && (key == KEY_LEFT || key == KEY_RIGHT || key == 'n'))
        move_in_recording(top, key);
    else if (key == 'n' && !board->ended)
        show_next_live(top);
    else if (board->page == GH_PAGE_SITES)
        press_on_sites(board, key);
    else if (key == ESCAPE || is_enter(key) || is_backspace(key))
        turn_to(board, GH_PAGE_SITES);
}

/* Until the user quits, or the terminal is gone. */
static void interact(struct top *top) {
    struct gh_board *board = &top->board;
    uint64_t due_ms = gh_now_ms() + interval_ms;
    while (isatty(STDIN_FILENO)) {
        bool is_moving = !board->is_recording && !board->paused && !board->ended;
        if (is_moving && gh_now_ms() >= due_ms) {
            read_again(top);
            due_ms = gh_now_ms() + interval_ms;
        }
        if (!board->is_recording)
            gh_symbols_tidy(gh_live_symbols(top->viewer->live));
        gh_draw_board(board);
        uint64_t now_ms = gh_now_ms();
        uint64_t wait_ms = is_moving ? due_ms - GH_MIN(due_ms, now_ms) : TIDY_MS;
        int key = gh_screen_take_key(board->is_recording ? -1 : (int)GH_MIN(wait_ms, (uint64_t)TIDY_MS));
        if ((key == 'q' || key == 'Q') && !board->editing_filter)
            return;
        if (key != ERR && key != KEY_RESIZE)
            press(top, key);
    }
}

static int run(int operand_count, char **operands) {
    (void)operand_count;
    struct gh_subject subject;
    if (!gh_subject_operand(operands[0], &subject))
        return GH_EXIT_FAILURE;
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return gh_fail("top needs a terminal; for text, use: glassheap report %s", operands[0]);
    gh_debuginfod_allow(false);
    struct gh_view_error error;
    struct top top = {.viewer = gh_viewer_open(&subject, true, &error)};
    if (!top.viewer)
        return gh_view_fail(&error);
    const struct gh_view *view = gh_viewer_load_at(top.viewer, chosen_pid, when, &error);
    int status = view ? GH_EXIT_FAILURE : gh_view_fail(&error);
    if (view && gh_screen_open()) {
        gh_debuginfod_allow(true);
        show(&top, view);
        interact(&top);
        gh_screen_close();
        status = GH_EXIT_OK;
    }
    gh_board_free(&top.board);
    gh_viewer_close(top.viewer);
    return status;
}

static const struct gh_flag flags[] = {
    {.name = "interval",
     .letter = 'i',
     .kind = GH_FLAG_DURATION,
     .value = &interval_ms,
     .value_name = "TIME",
     .default_text = "1s",
     .minimum = 50,
     .maximum = 3600000,
     .help = "between two readings of a live process"},
    {.name = "at",
     .kind = GH_FLAG_TEXT,
     .value = (void *)&when,
     .value_name = "WHEN",
     .suggestions = "peak end",
     .help = "the moment of a recording to open on: peak (the default), end, or a mark's label"},
    {.name = "pid",
     .kind = GH_FLAG_PID,
     .value = &chosen_pid,
     .value_name = "PID",
     .help = "the process of a recording to open on; by default the one with the weightiest finding"},
    GH_HELPER_FLAG,
    GH_BINARIES_FLAG,
};

const struct gh_command gh_top_command = {
    .name = "top",
    .synopsis = "PID|FILE [OPTION]...",
    .summary = "watch a process's memory live, or browse a recording",
    .description =
        "Shows the parts of resident memory, their history and the allocation sites, the most resident "
        "first. Enter opens a site's "
        "stack, s sorts by the next column, / filters, ? lists every key and q quits.\n"
        "n goes to the next process, and in a recording Left and Right step through the moments. When "
        "a live process ends, its last reading stays on the screen.",
    .examples = "glassheap top 4120\nglassheap top server.ghr --at end",
    .flags = flags,
    .flag_count = GH_COUNT_OF(flags),
    .operand_kind = GH_OPERAND_PID_OR_FILE,
    .operand_name = "a process id or a recording",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
