private: extra-default
