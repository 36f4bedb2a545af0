#include "cli/recorder/supplier.h"

#include "base/clock.h"
#include "base/sys.h"
#include "cli/common/memory.h"
#include "inspect/heap_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_CUSTOMERS = 8, BUSY_MS = 100, BUSY_GAP_US = 300, IDLE_GAP_US = 5000 };

/* Both descriptors stay with one address space, whatever becomes of the pid. */
struct customer {
    uint64_t inode; /* of its userfaultfd; 0 in an empty entry */
    uintptr_t supply;
    int memory, holes;
};

struct gh_supplier {
    /* The recorder fills an entry and publishes its inode; the thread empties it. */
    struct customer customers[MOST_CUSTOMERS];
    void *zeroes; /* a page */
    bool closing, has_thread;
    pthread_t thread;
};

static void drop(struct customer *customer) {
    close(customer->memory);
    close(customer->holes);
    GH_PUBLISH(customer->inode, 0);
}

static bool read_supply(const struct customer *customer, struct gh_supply *supply) {
    return pread(customer->memory, supply, sizeof *supply, (off_t)customer->supply) == sizeof *supply;
}

/* Until an order is delivered, the process makes its own pages. A cell may have one from an earlier try. */
static bool fill(const struct gh_supplier *supplier, const struct customer *customer, uint64_t first_page) {
    for (size_t i = 0; i < GH_SUPPLY_CELLS; i++) {
        struct uffdio_copy copy = {.dst = (first_page + 2 * i) * gh_page_bytes(),
                                   .src = (uintptr_t)supplier->zeroes,
                                   .len = gh_page_bytes(),
                                   .mode = UFFDIO_COPY_MODE_DONTWAKE};
        if (ioctl(customer->holes, UFFDIO_COPY, &copy) != 0 && errno != EEXIST)
            return false;
    }
    return true;
}

/* Gives whether it delivered an order. */
static bool serve(const struct gh_supplier *supplier, struct customer *customer) {
    struct gh_supply supply;
    if (!read_supply(customer, &supply) || supply.inode != customer->inode) {
        drop(customer);
        return false;
    }
    /* The copy was not made in one piece, so the order is read again after its count. */
    if (supply.delivered == (uint8_t)supply.ordered || !read_supply(customer, &supply) ||
        !fill(supplier, customer, supply.first_pages[supply.delivered % GH_SUPPLY_ORDERS]))
        return false;
    supply.delivered++;
    return pwrite(customer->memory, &supply.delivered, sizeof supply.delivered,
                  (off_t)(customer->supply + offsetof(struct gh_supply, delivered))) > 0;
}

static void *keep_serving(void *argument) {
    struct gh_supplier *supplier = argument;
    for (uint64_t served_ms = 0; !GH_LOAD(supplier->closing);) {
        bool has_served = false;
        for (size_t i = 0; i < MOST_CUSTOMERS; i++)
            has_served |=
                GH_ACQUIRE(supplier->customers[i].inode) != 0 && serve(supplier, &supplier->customers[i]);
        if (has_served)
            served_ms = gh_now_ms();
        else
            usleep(gh_now_ms() < served_ms + BUSY_MS ? BUSY_GAP_US : IDLE_GAP_US);
    }
    return NULL;
}

struct gh_supplier *gh_supplier_open(void) {
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) == 0 && CPU_COUNT(&cores) < 2)
        return NULL;
    struct gh_supplier *supplier = xcalloc(1, sizeof *supplier);
    supplier->zeroes = xcalloc(1, gh_page_bytes());
    return supplier;
}

void gh_supplier_close(struct gh_supplier *supplier) {
    if (supplier == NULL)
        return;
    GH_STORE(supplier->closing, true);
    if (supplier->has_thread)
        pthread_join(supplier->thread, NULL);
    for (size_t i = 0; i < MOST_CUSTOMERS; i++)
        if (supplier->customers[i].inode != 0)
            drop(&supplier->customers[i]);
    free(supplier->zeroes);
    free(supplier);
}

static struct customer *find(struct gh_supplier *supplier, uint64_t inode) {
    for (size_t i = 0; i < MOST_CUSTOMERS; i++)
        if (GH_ACQUIRE(supplier->customers[i].inode) == inode)
            return &supplier->customers[i];
    return NULL;
}

/* The program may have put another file under that number. Gives -1 then. */
static int borrow_holes(pid_t pid, const struct gh_supply *supply) {
    int process = (int)syscall(SYS_pidfd_open, pid, 0);
    int holes = (int)syscall(SYS_pidfd_getfd, process, (int)supply->descriptor, 0);
    close(process);
    struct stat status;
    if (holes >= 0 &&
        (fstat(holes, &status) != 0 || status.st_ino != supply->inode || status.st_dev != supply->device)) {
        close(holes);
        return -1;
    }
    return holes;
}

void gh_supplier_visit(struct gh_supplier *supplier, struct gh_link_place place) {
    struct gh_source source;
    struct gh_guarded_books books;
    struct gh_supply supply;
    gh_source_of_process(&source, place.task);
    struct customer *customer = find(supplier, 0);
    if (customer == NULL || !gh_read_guarded_books(&source, place.root, &books) || books.supply == 0 ||
        !gh_source_read(&source, books.supply, &supply, sizeof supply) || supply.ordered == 0 ||
        supply.inode == 0 || find(supplier, supply.inode) != NULL)
        return;
    char *path = xasprintf("/proc/%d/task/%d/mem", place.pid, place.task);
    customer->supply = books.supply;
    customer->memory = open(path, O_RDWR | O_CLOEXEC);
    customer->holes = borrow_holes(place.pid, &supply);
    free(path);
    if (!supplier->has_thread)
        supplier->has_thread = pthread_create(&supplier->thread, NULL, keep_serving, supplier) == 0;
    if (customer->memory < 0 || customer->holes < 0 || !supplier->has_thread)
        drop(customer);
    else
        GH_PUBLISH(customer->inode, supply.inode);
}
