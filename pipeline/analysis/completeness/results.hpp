#pragma once

#include "hd/inject.hpp"
#include "pipeline/results/tables/folder.hpp"

namespace hd::inject {

/// The folder of a measurement of completeness. Its files have names of their own, so a search's may be beside them.
class ResultFiles {
public:
    /// Claims the folder. Throws OutputError if it is not free.
    explicit ResultFiles(const Destination& destination);

    void commit(const Completeness& completeness, const Settings& settings);

private:
    ResultFolder folder_;
};

}  // namespace hd::inject
