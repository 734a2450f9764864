// Searches the files of one observation, and prints its candidates.

#include <exception>
#include <filesystem>
#include <hd/input.hpp>
#include <hd/search.hpp>
#include <iostream>
#include <vector>

struct Printer : hd::Sink {
    void candidate(const hd::Candidate& found) override {
        if (!found.reason.empty()) return;  // rejected
        std::cout << "time " << found.time_s << " s, DM " << found.dm << ", S/N " << found.snr << '\n';
    }
};

int main(int argc, char** argv) try {
    if (argc < 2) {
        std::cerr << "Usage: find-pulses FILE...\n";
        return 2;
    }
    const std::vector<std::filesystem::path> files(argv + 1, argv + argc);
    hd::Settings settings;
    settings.dm_max = 1000;
    Printer printer;
    hd::Searcher(settings).search(*hd::open_observation(files), printer);
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
