#!/bin/sh
# What files.yml starts from.
mkdir -p /etc/work/results /etc/work/tree/sub/deep /etc/work/tree/old
cd /etc/work || exit
printf 'a=1\n[one]\nb=1\n[two]\nb=1\nlast' | tee blocks >words
printf 'x\n# BEGIN ANSIBLE MANAGED BLOCK\nold\n# END ANSIBLE MANAGED BLOCK\ny\n' | tee stale >unwanted
printf '\351\000' >bytes
echo key=1 | tee tree/a.conf tree/.hidden.conf tree/sub/b.conf tree/old/gone.conf >tree/sub/deep/c.log
head -c 300000 /dev/zero >tree/large
touch -d 2020-01-01 tree/a.conf
chown admin:kafka tree/a.conf
chmod 2750 tree/a.conf
ln -s a.conf tree/link
ln -s nowhere tree/broken
