// A service with leaks of several shapes, a cache, and a bounded list. With an argument it waits to be
// scanned, and without one it exits with everything in place, for LeakSanitizer.
#include <cstring>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <unistd.h>
#include <unordered_map>
#include <vector>

struct Session {
    virtual ~Session() = default;
    std::string secret = std::string(300, 's') + "a-secret-of-the-program";
    std::shared_ptr<Session> peer;
};

struct Request {
    virtual ~Request() = default;
    std::vector<char> body = std::vector<char>(5000);
};

struct Server {
    long requests = 0;
    std::unordered_map<int, std::unique_ptr<Session>> sessions;
    std::map<int, std::string> names;
} server;

thread_local std::vector<char> *scratch;
static Request *volatile last_failure;

__attribute__((noinline)) void handle_error() {
    last_failure = new Request;
}

__attribute__((noinline)) void lose_cycle() {
    auto one = std::make_shared<Session>();
    one->peer = std::make_shared<Session>();
    one->peer->peer = one;
}

int main(int count, [[maybe_unused]] char **arguments) {
    std::list<std::vector<char>> recent;
    scratch = new std::vector<char>(70000);
    std::thread([&recent] {
        for (int i = 0; i < 2000; i++) {
            handle_error();
            server.sessions[i] = std::make_unique<Session>();
            server.names[i] = std::string(100, 'n');
            recent.emplace_front(4000);
            if (recent.size() > 500)
                recent.pop_back();
        }
        for (int i = 0; i < 10; i++)
            lose_cycle();
        last_failure = nullptr;
    }).join();
    char line = 0;
    if (count > 1 && (write(STDOUT_FILENO, "ready\n", 6) != 6 || read(STDIN_FILENO, &line, 1) < 0))
        return 1;
    return 0;
}
