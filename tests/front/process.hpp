#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace hd::front {

struct Ended {
    int status = -1;  ///< -1 if a signal ended it
    int signal = 0;
    std::string out, err;
};

/// The real hodr program, running. It has no environment but `variables`, and even for root file permissions hold.
class Hodr {
public:
    struct Conditions {
        std::vector<std::string> variables = {};
        long file_size_limit = -1;  ///< bytes; stands in for a full disk
        bool terminal = false;      ///< standard error is one
    };

    Hodr(std::vector<std::string> words, Conditions conditions);
    Hodr(const Hodr&) = delete;
    Hodr& operator=(const Hodr&) = delete;
    ~Hodr();

    void send(int signal) const;
    Ended wait();

private:
    pid_t id_ = 0;
    int out_ = -1, err_ = -1;
};

/// Runs hodr to its end. `line` is split at blanks.
Ended hodr(const std::string& line, const Hodr::Conditions& conditions = {});

std::vector<std::string> split(const std::string& line);

}  // namespace hd::front
