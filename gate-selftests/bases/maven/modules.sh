# Makes the project a build of two modules: core has the cart, and app has the discount and depends on core.
for module in core app; do
    mkdir -p $module/src/main/java/shop $module/src/test/java/shop
    needs=
    [ $module = core ] || needs='<dependency><groupId>example</groupId><artifactId>core</artifactId><version>1.0</version></dependency>'
    cat > $module/pom.xml <<END
<project>
  <modelVersion>4.0.0</modelVersion>
  <parent><groupId>example</groupId><artifactId>shop</artifactId><version>1.0</version></parent>
  <artifactId>$module</artifactId>
  <dependencies>$needs</dependencies>
</project>
END
done
mv src/main/java/shop/Cart.java core/src/main/java/shop
mv src/test/java/shop/CartTest.java core/src/test/java/shop
cp -r src app
rm -r src
sed -i 's|<properties>|<packaging>pom</packaging><modules><module>core</module><module>app</module></modules>&|' pom.xml
