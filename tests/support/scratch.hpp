#pragma once

#include <unistd.h>

#include <filesystem>
#include <iterator>

namespace hd {

/// An empty folder for as long as this lives.
struct Scratch {
    Scratch() { std::filesystem::create_directories(path); }
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;
    ~Scratch() { std::filesystem::remove_all(path); }

    [[nodiscard]] auto files() const { return std::distance(std::filesystem::directory_iterator(path), {}); }

    std::filesystem::path path = std::filesystem::temp_directory_path() / ("hodr-test-" + std::to_string(::getpid()));
};

}  // namespace hd
