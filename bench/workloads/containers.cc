// Usage: containers [ROUNDS]
// Builds, copies, thins and drops an index made of the standard containers.
#include <cstdio>
#include <cstdlib>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

namespace {

struct Document {
    std::string title;
    std::vector<unsigned> words;
};

unsigned next_random(unsigned &state) {
    state = state * 1664525 + 1013904223;
    return state >> 8;
}

std::size_t index_documents(unsigned random) {
    std::list<std::shared_ptr<Document>> documents;
    std::map<std::string, std::shared_ptr<Document>> by_title;
    std::unordered_map<unsigned, std::vector<Document *>> by_word;
    for (int i = 0; i < 40000; i++) {
        auto document = std::make_shared<Document>();
        document->title = "a document with the number " + std::to_string(next_random(random));
        for (unsigned left = next_random(random) % 16; left > 0; left--) {
            document->words.push_back(next_random(random) % 60000);
            by_word[document->words.back()].push_back(document.get());
        }
        by_title[document->title] = document;
        documents.push_back(document);
    }
    std::vector<Document> copies;
    copies.reserve(by_title.size());
    for (const auto &entry : by_title)
        copies.push_back(*entry.second);
    documents.remove_if([](const auto &document) { return document->words.size() % 2 == 0; });
    return copies.size() + documents.size() + by_word.size();
}

} // namespace

int main(int argc, char **argv) {
    unsigned long rounds = argc > 1 ? std::strtoul(argv[1], nullptr, 10) : 2;
    std::size_t sum = 0;
    for (unsigned round = 0; round < rounds; round++)
        sum += index_documents(round);
    std::printf("%zu\n", sum);
}
