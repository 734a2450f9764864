#pragma once

#include <memory>
#include <string>

namespace hd::cli {

/// A progress bar on standard error, erased at its end. It draws nothing unless that is a terminal.
class Progress {
public:
    Progress();
    Progress(const Progress&) = delete;
    Progress& operator=(const Progress&) = delete;
    ~Progress();

    /// Shows a share from 0 to 1, a few times a second at most.
    void show(double share, const std::string& note);

private:
    struct Bar;
    std::unique_ptr<Bar> bar_;
};

}  // namespace hd::cli
